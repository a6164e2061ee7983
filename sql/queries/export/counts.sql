-- One row: how many releases of `exported` can be written, how many have a name that no path can hold, and one of those.
SELECT
    count(*) FILTER (fits) AS release_count,
    count(*) FILTER (NOT fits) AS unfit_count,
    min(crate || ' ' || version) FILTER (NOT fits) AS unfit_example
FROM exported;
