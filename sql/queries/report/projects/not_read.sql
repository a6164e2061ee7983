-- The projects that the last build could not read. They keep the findings that they had.
SELECT project, error FROM projects WHERE error IS NOT NULL;
