-- The key that sorts findings with the worst first. Ignored ones come last. Malware and tampering come first, then the
-- vulnerabilities, and then the warnings. A vulnerability without a severity stands between the high and the medium ones.
CREATE MACRO internal.worst_first(_kind, _advisory, _severity, _score, _scope, _ignored) AS {
    is_ignored: coalesce(_ignored, false),
    class: CASE
        WHEN internal.is_hostile(_kind, _advisory) THEN 1
        WHEN _kind IN ('vulnerability', 'unreadable_advisory') THEN 2
        ELSE 3
    END,
    severity: list_position(
        ['critical', 'high', 'unknown', 'medium', 'low', 'none'],
        coalesce(_severity, CASE WHEN _kind IN ('vulnerability', 'unreadable_advisory') THEN 'unknown' ELSE 'none' END)
    ),
    score: -coalesce(_score, 0),
    scope: list_position(['normal', 'build', 'dev', 'unused'], _scope)
};
