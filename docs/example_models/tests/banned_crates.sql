-- No project locks a crate that we have banned.
-- test: error
SELECT project, crate, version, reason FROM project_packages JOIN 'banned.csv' USING (crate);
