-- What `cratehouse fix --write` changes in each project. The commands do the same with Cargo.
SELECT
    project,
    closes,
    remains,
    list_transform(commands, lambda words: array_to_string(words, ' '))
        || list_transform(notes, lambda note: '# ' || note)
        || if(certain, [], ['# Not certain.']) AS commands
FROM project_plans
ORDER BY len(split(project, '/')), closes DESC, project;
