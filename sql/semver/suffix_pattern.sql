-- The pattern of what may follow a patch number, with one group for the pre-release and one for the build metadata.
CREATE MACRO internal.suffix_pattern() AS
    -- A numeric pre-release identifier has no leading zero. One in build metadata may.
    '(?:-((?:0|[1-9]\d*|\d*[A-Za-z-][0-9A-Za-z-]*)(?:\.(?:0|[1-9]\d*|\d*[A-Za-z-][0-9A-Za-z-]*))*))?'
    || '(?:\+([0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*))?';
