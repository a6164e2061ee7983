-- One row per advisory database that is loaded, with the licences of its records.
SELECT database, string_agg(DISTINCT license, ', ' ORDER BY license) AS licenses
FROM advisories
GROUP BY database
ORDER BY database;
