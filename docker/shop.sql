-- The example source: the database shop, and a login that can only read it.
\getenv password SHOP_DB_PASSWORD
CREATE ROLE shop LOGIN PASSWORD :'password';
CREATE DATABASE shop;
\connect shop
\ir ../examples/postgres/init.sql
GRANT SELECT ON ALL TABLES IN SCHEMA public TO shop;
