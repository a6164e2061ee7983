-- Raises the error that the index lacks the publish times of `what`, such as a crate.
CREATE MACRO internal.no_publish_times(what) AS error(
    'The index gives no publish times for ' || what || '. Build from an index that has `pubtime`, or add --dump.'
);
