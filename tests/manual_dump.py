"""A made-up database dump for the releases of `manual_registry`, in which one user owns every crate."""

import io
import tarfile

from manual_registry import RELEASES


def write_dump(path, releases=RELEASES):
    ids = {name: number for number, name in enumerate(dict.fromkeys(each["name"] for each in releases))}
    versions = [
        f"{number},{ids[each['name']]},{each['vers']},{each['pubtime'][:10]} 12:00:00,MIT,1,1"
        for number, each in enumerate(releases)
    ]
    files = {
        "crates": ["id,name,description,repository", *(f"{number},{name},," for name, number in ids.items())],
        "versions": ["id,crate_id,num,created_at,license,crate_size,downloads", *versions],
        "crate_downloads": ["crate_id,downloads", *(f"{number},{number}" for number in ids.values())],
        "crate_owners": ["crate_id,owner_id,owner_kind", *(f"{number},1,0" for number in ids.values())],
        "users": ["id,gh_login", "1,user-1"],
        "teams": ["id,login"],
    }
    with tarfile.open(path, "w:gz") as tar:
        for name, rows in files.items():
            content = "".join(f"{row}\n" for row in rows).encode()
            member = tarfile.TarInfo(f"dump/data/{name}.csv")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path
