-- Dot-separated identifiers as text that sorts as Cargo sorts them: numbers of any size by value, then words.
CREATE MACRO internal.identifiers_key(identifiers) AS list_aggregate(
    list_transform(
        string_split(identifiers, '.'),
        lambda _id: CASE
            -- Among equal numbers in build metadata, the one with fewer leading zeros comes first.
            WHEN regexp_full_match(_id, '\d+')
            THEN '0' || internal.number_key(length(ltrim(_id, '0'))) || ltrim(_id, '0')
                || internal.number_key(length(_id))
            ELSE '1' || _id
        END
    ),
    'string_agg',
    ','
);
