-- How much of a venue's rate limits the workers on one API key have used. It holds times, so a restored row has expired.
CREATE TABLE key_usage (
    key_hash bigint PRIMARY KEY,
    document text NOT NULL
);
