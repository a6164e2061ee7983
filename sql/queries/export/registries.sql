-- One row per registry that has releases in `exported`, which says whether it holds any of $crates.
SELECT held_in, bool_or(list_contains($crates::TEXT[], crate)) AS holds_named
FROM exported
GROUP BY held_in
ORDER BY held_in;
