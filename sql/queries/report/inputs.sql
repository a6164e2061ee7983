-- One row that says whether the warehouse has publish times, and whether it has advisories.
SELECT
    (SELECT count(last_published_at) > 0 FROM crates) AS times,
    (SELECT count(*) > 0 FROM advisories) AS advisories;
