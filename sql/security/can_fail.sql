-- Whether a finding can fail an audit. That of a package in no build cannot, unless it is malware or tampering.
CREATE MACRO internal.can_fail(_kind, _advisory, _scope) AS
_scope IS DISTINCT FROM 'unused' OR internal.is_hostile(_kind, _advisory);
