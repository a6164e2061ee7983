-- How many crates depended on it directly at the end of each month.
SELECT month, dependent_count FROM dependents_by_month($crate) ORDER BY month DESC;
