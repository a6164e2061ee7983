-- Whether a version key lies outside all of an advisory's safe intervals. Pre-releases count like any other version.
CREATE MACRO internal.is_affected(version_key, safe) AS
    version_key IS NOT NULL
    AND len(list_filter(safe, lambda _range: version_key >= _range.low AND version_key < _range.high)) = 0;
