"""Where the SQL models and the sample are: inside the package when installed, at the top level in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = (PACKAGE / "_shipped").is_dir()

GLOSSARY = PACKAGE / "warehouse" / "schema" / "glossary.toml"
SQL = PACKAGE / "_shipped" / "sql" if _INSTALLED else PACKAGE.parents[1] / "sql"
SAMPLE = PACKAGE / "_shipped" / "sample" if _INSTALLED else PACKAGE.parents[1] / "data" / "raw"
