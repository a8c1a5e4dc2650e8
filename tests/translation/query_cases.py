"""Queries on which the engines must agree in names, types and rows; in order too, if they end with an ORDER BY."""

# ruff: noqa: E501

QUERIES = r"""
select * from t order by id
select ID, t.G, `a.b"c`, o.* from t join other o on t.g = o.g
select 1, 1.5, 'x', -i, i + 1, cast(i as string), cast(i + 1 as string), upper(s), st.k, i is null, i <> 1, s || u, null, true from t
select count(*), sum(i), count(distinct g), max(p) from t
select t.id, o.i from t left join other o on t.i = o.i and o.g = 'a'
select t.id, o.i from t right outer join other o on t.g <=> o.g
select t.id, o.i from t full join other o on t.i > o.i + 20
select id from t left semi join other o on t.g = o.g
select id from t anti join other using (g)
select id, o.i from t, other o where id < 3
select a.id, b.id from t a cross join t b join other o on o.i = b.id where a.id = 1
select * from (select id, i, g from t) x join other using (g, i)
select *, x.i, other.i from (select id, i from t) x full join other using (i)
select *, x.g from (select id, g from t) x right join other using (g)
select * from (select g, id from t) x natural left join other
select x.id, y.id from t x join t y on x.st <=> y.st and x.x <=> y.x and x.a <=> y.a
select id, (select max(i) from other) m, (select count(*) from other o where o.g = t.g) c from t
select id from t where i in (select i from other) or g not in (select g from other where g is not null)
select id from t where i not in (select i from other)
select id from t where exists (select 1 from other o where o.i + 1 = t.i + 1) or not exists (select * from other where g = t.g)
select id, case (select min(i) from other) when id then 'first' end c from t
with a as (select id, g from t), b(k) as (select id from a where g = 'a') select * from a join b on id = k
with t as (select id + 1 as id from t) select * from (with t as (select id * 2 as id from t) select * from t) order by id desc
select i, g from t union all select i, g from other union all select 1.5, null
select g from t union select g from other order by g desc limit 3
select g from t intersect select g from other
select g from t intersect all select g from other
select g from t except select g from other
select g from t except all select g from other order by 1
(select id from t order by id desc limit 2) union all (select id from t order by id limit 1) order by id
select 1 a union select 2 intersect select 3
select distinct g, b from t order by g nulls last, 2 desc
select distinct g from t order by upper(g)
select id from t order by x desc, id limit 4 offset 1
select id from t order by st, a desc, id
select -id as id, s from t order by id
select id as c1, i as c2 from t order by -c2, n + id
select g, id from t order by all
select g, sum(i) total from t group by g having total > 0 and count(*) > 1 order by g
select g from t group by g order by max(id) desc
select g, sum(i) i from t group by g having i > 0 and sum(i) < 100 order by i
select upper(g) k, count(*) c from t group by upper(g) order by upper(g)
select id % 2 + 1 k, concat(id % 2, g) z, count(*) c from t group by id % 2, concat(id % 2, g)
select upper(g) k, b, count(*) c from t group by k, 2
select g, i > 0 as positive, sum(p) total, 1 one from t group by all
select st.k, x, count(*) c from t group by st.k, x
select g, b, sum(i) z from t group by rollup(g, b)
select g, b, sum(i) z from t group by g, b with cube
select g, b, sum(i) z from t group by grouping sets ((g, b), (g), ())
select g, count(*) c from t where id < 0 group by rollup(g)
select count(*) c, sum(i) z, collect_list(i) l, avg(p) v from t where id < 0
select 1 one from t having count(*) > 1
select g, sum(i) z, rank() over (order by sum(i)) r, sum(sum(i)) over () total from t group by g having count(*) > 1
select id, sum(i) over w z from t window w as (partition by g order by id)
select id, g from t qualify row_number() over (partition by g order by id desc) = 1
select id, row_number() over (partition by g order by id) rn from t where id > 1 qualify rn = 1 order by id
select i + 1 as j, j * 2 as k, k + j as l, n as i, i as same from t
select g, sum(i) as total, total + 1 as more from t group by g
select * except (a, sa, M), 1 as one from t
select o.* except (g), st.* from t, other o where id = 1
select * from values (1, 'a'), (2.5, null) as v(k, l)
values (1, array(1)), (null, array())
select id, explode(a) from t
select explode_outer(m), id from t
select id, posexplode(sa) as (place, word) from t order by id, place
select id, posexplode_outer(m) from t
select id, inline(ast) from t
select id, inline_outer(ast) from t
select id, stack(2, 'i', i, 'n', n) as (name, amount) from t
select stack(2, 1, null, 3)
select g, explode(collect_list(i)) e from t group by g
select id, e, z.* from t lateral view explode(a) y as e lateral view outer posexplode(sa) z where e > 0
select id, v.e from t, lateral explode(a) as v(e)
select * from explode(array(1, 2))
select id from texts where s rlike '^[0-9]{1,3}$' and cast(s as int) > 0
select id from texts where try_cast(s as int) is null or cast(s as int) > 0
select id, cast(s as int) v from texts where s in ('1', '007')
select id, if(s = '1', cast(s as int), 0) a, coalesce(id, cast(s as int)) b, if(s = '007', cast(s as int), 0) c from texts
select id, row_number() over (partition by id % 2 + 1 order by i + 1, id) r, sum(i + 1) over (order by id + 1) z, lag(i + 1, 1, 0) over (order by id) l from t
select t.id, o.i from t full join other o on t.id + 1 = o.i + 1
select t.id, o.i from t left join other o on t.id + o.i = 3 and cast(t.id as string) = o.i
select g, count(*) c from t group by g having exists (select 1 from other o where o.g = t.g)
select id, (select max(i) from other) + id + 1 z, id between (select min(i) from other) and 3 y from t
select g, sum(i) z from t group by g having sum(i) > (select min(i) from other)
select transform(a, e -> e + 1) k, count(*) c from t group by transform(a, e -> e + 1)
select g, transform(sort_array(collect_list(i)), e -> e + count(*)) z from t group by g
select id % 2 as i, count(*) c from t group by 1 order by i
select id % 2 as i, count(*) c from t group by id % 2 having i = 1
select 'k' c, count(*) n from t where id < 0 group by c
select 1 one, count(*) n from t where id < 0 group by all
select g, upper(g) u, count(g) c, max(g) m from t group by rollup(g)
select x * 0 z, count(*) c from t where x < 100 group by 1
select r = r same from (select rand() r from t)
select rand() r, r - r z from t limit 0
select list[0] l, map['a'] m from (select array(1) list, m map from t)
select date, timestamp, year, value, key, left(s, 1) l from (select d date, ts timestamp, i year, i value, i key, s from t)
select id from (select id from t order by id desc limit 3) order by id limit 2
select * from (select id from t order by id desc limit 3) limit 5
select id, e from t lateral view explode(a) as e
select id, explode(a) e from t order by e desc, id
select sum(id) over () z, count(*) c from t group by id
select null z union all select array(null)
select count(distinct st) a, count(distinct x) b, count(distinct a) c from t
select /* a comment */ id -- another
""".strip().splitlines()
QUERIES[-1] += "\nfrom t"

INVALID_QUERIES = """
select g from t, other
select * from nowhere
select id from t group by g
select g from t group by g order by id
select distinct g from t order by id
select id from t where sum(i) > 0
select id from t where row_number() over (order by id) = 1
select id from t order by 2
select id from t order by row_number() over (order by id)
select distinct upper(g) k from t order by upper(g)
select id from t union select id, g from t
select d from t union select i from t
select distinct m from t
select * from t join other using (id)
select * from (select 1, 2) v(a)
select * except (nope) from t
""".strip().splitlines()
