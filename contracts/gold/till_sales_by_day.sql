SELECT day, count(*) AS receipts, sum(amount) AS takings
FROM {{ table_ref:silver.s_till_sales }}
GROUP BY day
