-- The time from one `TIMESTAMP` to another in days, with a fraction. NULL if either is NULL.
CREATE MACRO internal.days_between(earlier, later) AS (epoch_us(later) - epoch_us(earlier)) / 86400e6;
