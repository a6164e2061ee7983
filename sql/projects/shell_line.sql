-- Joins the words of a command into a line for a shell. A word that the shell would change is quoted.
CREATE MACRO internal.shell_line(_words) AS array_to_string(
    list_transform(_words, lambda _word: CASE
        WHEN regexp_full_match(_word, '[\w@%+=:,./-]+') THEN _word
        ELSE '''' || replace(_word, '''', '''"''"''') || ''''
    END),
    ' '
);
