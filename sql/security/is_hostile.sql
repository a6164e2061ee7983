-- Whether a finding is malware or tampering, which harms anyone who builds the project.
CREATE MACRO internal.is_hostile(_kind, _advisory) AS
_kind IN ('deleted', 'checksum_mismatch')
OR coalesce(_advisory IN (SELECT flaw FROM advisories WHERE list_contains(categories, 'malicious')), false);
