-- Run this in a database named shop, or mount it in the postgres image's /docker-entrypoint-initdb.d.
CREATE TABLE products (
    product_id integer PRIMARY KEY,
    name text NOT NULL,
    price numeric(10, 2) NOT NULL,
    tags text[] NOT NULL,
    attributes jsonb
);

CREATE TABLE order_lines (
    line_id bigint PRIMARY KEY,
    order_id uuid NOT NULL,
    product_id integer NOT NULL,
    quantity integer NOT NULL,
    updated_at timestamptz NOT NULL
);

INSERT INTO products VALUES
    (1, 'Kettle', 39.90, '{kitchen}', '{"litres": 1.7}'),
    (2, 'Teapot', 24.50, '{kitchen,gift}', '{"colour": "blue"}'),
    (3, 'Mug', 8.00, '{}', NULL);

INSERT INTO order_lines
SELECT n, md5((n / 2)::text)::uuid, 1 + n % 3, 1 + n % 4, timestamptz '2026-01-01 00:00Z' + n * interval '1 hour'
FROM generate_series(1, 1000) AS n;
