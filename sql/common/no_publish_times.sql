-- Fails a question that needs the publish times of `what`.
CREATE MACRO internal.no_publish_times(what) AS error(
    'The index gives no publish times for ' || what || '. Build from an index that has `pubtime`, or add --dump.'
);
