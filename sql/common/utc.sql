-- A date, time or text as a `TIMESTAMP` in UTC. A plain cast would put a `TIMESTAMPTZ` in the connection's zone.
CREATE MACRO internal.utc(moment) AS CASE
    WHEN (typeof(moment) = 'TIMESTAMP WITH TIME ZONE' AND moment::VARCHAR NOT LIKE '%infinity')
        OR regexp_matches(moment::VARCHAR, ':\d\d(\.\d+)? ?[+-]\d\d(:?\d\d)?$')
    THEN make_timestamp(epoch_us(moment::VARCHAR::TIMESTAMPTZ))
    ELSE moment::VARCHAR::TIMESTAMP
END;
