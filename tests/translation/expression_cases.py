"""Expressions on which the engines must agree, by the table that they read. ` ; ` separates them on a line."""

# ruff: noqa: E501

from itertools import product


def split(text):
    return [case for line in text.strip().splitlines() for case in line.split(" ; ")]


_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double", "decimal(5,2)", "decimal(38,18)", "boolean")
_CASTS = [
    *(f"try_cast({c} as {to})" for c, to in product(("i", "y", "big", "x", "r", "f", "p", "w", "b"), _NUMBERS)),
    *(
        f"cast({c} as string)"
        for c in ("i", "y", "big", "x", "r", "f", "p", "w", "b", "d", "ts", "ntz", "bin", "a", "m", "st", "ast")
    ),
    *(f"cast({c} as {to})" for c, to in product(("d", "ts", "ntz"), ("date", "timestamp", "timestamp_ntz"))),
    *(f"try_cast(ts as {to})" for to in _NUMBERS[:-1]),
]
_ARITHMETIC = [
    f"{left} {operator} {right}"
    for left, operator, right in product(("i", "x", "f", "p", "w"), "+-*/%", ("n", "r", "3", "1.5", "(p + 1)"))
]

_OPERATORS = r"""
1 ; -2147483648 ; 2147483648 ; 1L ; 1Y ; 2S ; 1.5F ; 1.5D ; 1.50BD ; 1e2BD ; 0.001 ; .5 ; 1e3 ; 12345678901234567890 ; +1 ; null
'it\'s' ; 'it''s' ; "double" ; 'a' 'b' ; r'a\b' ; '\0\u001f\%\_\d\101' ; X'1F' ; date'2024-01-31' ; timestamp'2024-01-31 01:02:03'
cast(i as timestamp) ; cast(p as timestamp) ; cast(r / 1e6 as timestamp) ; cast(s as binary) ; cast(p as int) ; i::string
cast(x as decimal(20,3)) ; cast(a as array<string>) ; cast(m as map<string,double>) ; cast(st as struct<v:string,k:string>)
try_cast(sa as array<int>) ; try_cast(st as struct<a:bigint,b:int>) ; cast(ast as array<struct<a:double,b:string>>)
cast(null as array<int>) ; cast(0.5 as string) ; cast(-0.05 as string) ; cast(1e21 as string) ; cast(cast(1e300 as float) as string)
cast(cast(w as double) as string) ; cast(cast(p as double) as string) ; cast(r / 3 as string) ; cast(cast(w as decimal(38,20)) as string)
i div n ; p div 2 ; w div 0.7 ; -i ; -p ; -x ; y + 1 ; big % 7 ; big % -1 ; big / 2 ; i + '1' ; p * '2' ; i + null ; p * null ; p * 2L
p * +3 ; hex(p) ; p * 2Y ; f + f ; f * f ; f / 2F ; p + big ; w / (w + 1) ; 1 / (w + 1) ; i + n % 2 ; i - n - 1 ; i - (n - 1) ; - -i ; i + 1 || 'x' ; '1' || 2 + 3
i & n ; i | n ; i ^ n ; ~i ; 1 | 2 & 4 ; i ^ n & 3 << 1 ; i << n ; big << n ; i >> n ; big >> 3
i = n ; i <> 7 ; i != 7 ; i == 7 ; i < p ; x = x ; x > 1e300 ; f = 1.1 ; f <= x ; i <=> null ; x <=> x ; i = '7' ; s < 'a' ; d < ts ; ts >= ntz
d = '2024-01-31' ; ts > '2024-01-31' ; b = 'true' ; b < true ; bin > X'41' ; w = 1.5 ; i is distinct from n ; i is not distinct from n
a = array(1, null) ; a < array(1, 2) ; a <=> null ; st = named_struct('k', 1, 'v', cast(null as string)) ; st > (1, 'A') ; st <=> st
array(x) = array(x) ; ast >= array((1, 'a')) ; st is null ; i is not null ; b is true ; b is not false ; i = 7 is not null
b and i > 0 ; b or i > 0 ; not b ; !b ; not i = 7 and b ; i between -7 and n ; d not between '2024-01-01' and ts
i in (7, 0) ; i not in (7, null) ; i in (n, 1.0) ; s in ('', 'AB-12') ; x in (double('NaN'), 0) ; (i, u) in ((7, 'a'), (0, 'b')) ; a in (array(1, null))
case when i > 0 then p when i < 0 then i end ; case i + 1 when 8 then 'a' when '1' then 'b' else s end ; case when n <> 1 then 1 / (n - 1) end
s like 'J%' ; s like '_B-__' ; s not like '%' ; s like 'a\_\%%' ; s like 'a!_%' escape '!' ; s ilike 'JOSÉ%' ; s like u || '%' ; s like '%_c_'
s like any ('J%', 'A%') ; s not like all ('J%', 'A%') ; s not like any ('J%', '%a') ; like(s, 'J%') ; ilike(s, 'j%') ; s like '%😀_'
st.k ; t.st.V ; ast.k ; m['a'] ; m.a ; st['k'] ; array(i, n)[1] ; array(st)[0].v
d + 1 ; d - n ; 1 + d ; d + interval 1 month ; d - interval '1' year ; d + interval 2 days ; d + interval 24 hours ; d + interval 1 week
ts - interval 1 day 2 hours ; ts + interval '1 year 2 months' ; ntz + interval -90 minutes ; ts + interval '1 02:03:04.5' day to second
ts + n * interval 1 day ; d + interval 1 day * n ; interval 1 hour + ts ; d + interval '1-2' year to month ; ts - interval 1.5 seconds
map('a', i)['a'] ; split(s, ' ')[0] ; struct(i).i ; 'a' "b" ; "a""b" ; '' 'a' ; '\\' ; 'a\'b"c' ; '${x' ; '\U0001F600\ud83d\ude00' ; -1L ; - 1.5 * 2 ; 2 - -1
not i between 1 and 2 ; not b is null ; (i is not null) = b ; b = (i not in (1)) ; not b = b ; -i * n ; ~i + 1
cast(s as varchar(3)) ; cast(i as long) ; cast(i as short) ; cast(n as byte) ; cast(i as real) ; cast(p as numeric(15)) ; cast(p as dec(12,1)) ; cast(d as timestamp_ltz)
timestamp_ntz'2024-01-31 01:02:03' ; timestamp'2024-01-31 01:02:03+02:00' ; date'2024-1-1' ; w = 1.50000000001 ; big = 9223372036854775807.0 ; p in (0.05, 1e0) ; f = p ; big = x
cast(w as decimal(38,18)) * cast(n as decimal(38,18)) ; cast(w as decimal(38,18)) / cast(n as decimal(38,18)) ; cast(i as decimal(38,0)) + 0.1234567891 ; cast(p as decimal(18,2)) * p
cast(p as decimal(18,2)) + big ; p * p * p ; cast(big as decimal(19,0)) - 0.5 ; p % 0.7 ; -0.0D ; string(-0.0D) ; string(r * 1e-300) ; array(null) = array(null) ; null = null
ts + interval 1 month + interval 1 day ; d + interval '1 day' ; d - interval 1 year 1 month
"""

_CONDITIONS = r"""
coalesce(i, p, 0) ; coalesce(i, '5') ; coalesce(d, ts) ; coalesce(a, array(1.5)) ; coalesce(f, i) ; coalesce(null, null) ; nvl(s, 'x') ; ifnull(i, x)
nvl2(i, s, u) ; if(b, i, p) ; nullif(i, 7.0) ; nullif(s, '') ; nullif(st, st) ; nullifzero(p) ; zeroifnull(y) ; isnull(i) ; isnotnull(a)
equal_null(i, n) ; isnan(x) ; isnan(f) ; nanvl(x, 1) ; nanvl(f, f) ; greatest(i, n, p) ; least(x, r) ; greatest(x, f) ; least(s, u) ; greatest(d, ts)
boolean(i) ; tinyint(n) ; smallint(i) ; int(p) ; bigint(p) ; float(p) ; double(i) ; decimal(p) ; string(d) ; binary(s) ; date(ts) ; timestamp(d)
"""

_STRINGS = r"""
upper(s) ; ucase('ŉ ﬁ ǰ ᾳ µ ÿ') ; lower(s) ; lcase('ΑΣ. ΣΑ Σ ΑΣΣ') ; initcap(s) ; initcap('ǆa ßa o\'neil ÉA-b  c') ; upper(i)
length(s) ; len(bin) ; char_length(p) ; character_length(s) ; octet_length(s) ; bit_length(bin)
concat(s, u) ; concat(s, i, d) ; concat(a, array(1.5)) ; concat(bin, bin) ; concat() ; s || u || i ; concat(s) ; concat(a, a)
concat_ws('-', s, u, i) ; concat_ws(u, s, sa, 'z') ; concat_ws('\u001f', null, s) ; concat_ws(',', sa) ; concat_ws(',') ; concat_ws(u, s, s)
trim(s) ; ltrim(s) ; rtrim(s) ; btrim(s, 'aJ ') ; btrim(s) ; trim(both 'a ' from s) ; trim(leading u from s) ; trim(trailing from s)
trim('a', s) ; ltrim('J', s) ; rtrim('a', s) ; trim('\u00a0a\t') ; trim(trailing 'a' from s)
substring(s, 2, 3) ; substring(s, n) ; substr(s, n, i) ; substr(s, 0, 2) ; substring(s from -3 for 2) ; substr(s, -20, 18) ; substring(s, 0, 2)
left(s, n) ; right(s, n) ; lpad(s, 6, '0') ; lpad(s, n, u) ; rpad(s, 15, 'éx') ; rpad(s, n) ; lpad(i, 5, '0')
overlay(s placing '_' from 2) ; overlay(s placing u from n for 2) ; locate('a', s) ; locate(u, s, n) ; position(u in s) ; position('a', s, 8) ; instr(s, u)
reverse(s) ; reverse(a) ; contains(s, u) ; startswith(s, u) ; endswith(s, u) ; elt(id % 2 + 1, s, i) ; replace(s, u, '_') ; replace(s, 'a')
translate(s, 'aéa-', 'Xy') ; translate(s, u, 'é') ; repeat(u, n) ; space(n) ; ascii(s) ; ascii('é') ; chr(i) ; char(big)
split_part(s, u, n) ; split_part(s, ' ', -1) ; find_in_set(u, s) ; find_in_set('c', 'a,b,c') ; substring_index(s, ' ', n) ; substring_index(s, ',', -2)
levenshtein(s, u) ; levenshtein(s, 'Jose') ; md5(s) ; md5(bin) ; sha1(s) ; sha(s) ; sha2(s, 256) ; sha2(bin, 0) ; hex(s) ; hex(i) ; hex(big) ; hex(bin)
unhex(hex(s)) ; unhex(u) ; base64(s) ; base64(repeat(s, 9)) ; unbase64(base64(repeat(s, 9))) ; unbase64('QQ') ; encode(s, 'utf-8') ; decode(bin, 'UTF-8')
upper(null) ; length(null) ; concat(null, null) ; concat_ws(null, s) ; substr(s, null) ; lpad(null, 1) ; md5(null) ; trim(null) ; abs(null) ; year(null) ; to_date(null) ; round(null)
length(uuid()) ; uuid() = uuid()
s rlike '^[A-Z]{2}-\\d+$' ; s rlike 'c$' ; s rlike 'c.' ; s regexp '(?s)c.' ; regexp(s, '(?i)^JOSé') ; regexp_like(s, '(?i)josÉ|[a-c]b') ; s not rlike '\\s'
rlike(s, '\\p{L}{4}') ; s rlike '[^\\w\\s.-]' ; s rlike '' ; s rlike '\\p{Punct}' ; s rlike '[]\\\\]' ; s rlike '\\u00e9|\\x41' ; s rlike '[\\S]{5}'
regexp_extract(s, '(\\w+) (\\w+)', 2) ; regexp_extract(s, '(z)?(a)') ; regexp_extract(s, '\\d+', 0) ; regexp_extract(s, '(.)$', 1)
regexp_extract_all(s, '(a)|b') ; regexp_extract_all(s, '\\w+?', 0) ; regexp_count(s, '[aeiou]') ; regexp_substr(s, '[a-z]+')
regexp_replace(s, '(\\w)(\\w)', '$2\\$$1\\\\') ; regexp_replace(s, '\\s+', ' ') ; regexp_replace(s, '^\\s+|\\s+$', '') ; regexp_replace(s, '(c|a)$', '<$1>')
regexp_replace(s, '[^0-9]*', '') ; regexp_replace(s, '^', '>') ; regexp_replace(s, '^(.*)$', '[$1]') ; regexp_replace(s, '(?<x>a)', '$0$0')
split(s, ',') ; split(s, '[ -]+') ; split(s, '') ; split(s, ',', 2) ; split(s, ' ', 1) ; split(s, '\\s+', 3) ; split(s, '\\.')
"""

_MATHS = r"""
abs(i) ; abs(p) ; abs(x) ; abs('-1') ; negative(i) ; positive(p) ; sign(x) ; signum(p) ; sqrt(x) ; cbrt(r) ; exp(n) ; ln(x) ; log(x) ; log(2, r) ; log10(i) ; log2(r)
sin(x) ; cos(i) ; tan(n) ; asin(r) ; acos(r) ; atan(x) ; atan2(i, n) ; sinh(n) ; cosh(n) ; tanh(x) ; degrees(r) ; radians(i) ; pi() ; e()
pow(i, 2) ; power(r, n) ; pow(1, x) ; rand() < 1 ; random() >= 0 ; bin(i) ; mod(i, n) ; pmod(i, n) ; pmod(r, 2) ; shiftleft(y, 30) ; shiftright(i, 1)
try_add(big, 1) ; try_subtract(big, 1) ; try_multiply(y, y) ; try_divide(n, i) ; try_divide(1, p) ; try_mod(n, i) ; try_add(p, i)
floor(p) ; ceil(p) ; ceiling(w) ; floor(r) ; ceil(f / 1) ; floor(i) ; floor(x) ; floor(0.5) ; floor(big)
round(p) ; round(p, 1) ; round(p, 5) ; round(p, -1) ; round(w, 9) ; round(x, 2) ; round(r, 2) ; round(r) ; round(r, -2) ; round(f, 1) ; round(i, -1) ; round(i, 2)
bround(p, 1) ; bround(p) ; bround(r) ; bround(r, 2) ; bround(i, -1) ; round(i / 3, 4) ; round(p, -9) ; round('1.55', 1)
"""

_DATES = r"""
year(d) ; quarter(ts) ; month(ntz) ; weekofyear(d) ; day(d) ; dayofmonth('2024-02-03') ; dayofweek(d) ; weekday(d) ; dayofyear(d) ; hour(ts) ; minute(ntz)
second(ts) ; hour(d) ; extract(year from d) ; extract(second from ts) ; extract(dow from d) ; date_part('yearofweek', d) ; datepart('DOW_ISO', ts)
dayname(d) ; monthname(ts) ; last_day(d) ; add_months(d, n) ; add_months(ts, 12) ; date_add(d, n) ; dateadd(ts, 1) ; date_sub(d, y) ; next_day(d, 'Sun')
current_timestamp() = now() ; current_date <= curdate() ; current_date() = date(current_timestamp) ; localtimestamp() = now() ; current_timezone()
unix_timestamp() > 0 ; date_from_unix_date(i) ; unix_date(d) ; make_date(2024, id, 29) ; make_timestamp(2024, id, 1, 23, 59, 60) ; make_timestamp_ntz(2024, 2, id, 1, 2, 3.5)
datediff(d, ts) ; date_diff('2024-03-01', d) ; datediff(day, ts, ntz) ; timestampdiff(MONTH, ts, ntz) ; timestampdiff(year, d, ts) ; timestampdiff(hour, ntz, ts)
timestampdiff(quarter, ntz, d) ; timestampadd(month, n, ts) ; dateadd(minute, i, ntz) ; date_add(day, 1, d) ; months_between(ts, d) ; months_between(ntz, ts, false)
trunc(d, 'MM') ; trunc(ts, 'year') ; trunc(d, 'week') ; trunc(d, 'day') ; date_trunc('hour', ts) ; date_trunc('QUARTER', d) ; date_trunc('week', ntz)
date_trunc('millisecond', ts) ; date_trunc('second', ts) ; date_trunc('x', ts) ; to_date(ts) ; to_date(ts, 'yyyy') ; to_date('31/01/2024', 'dd/MM/yyyy') ; to_timestamp(d)
to_timestamp(i) ; to_timestamp_ntz(ts) ; to_timestamp_ltz(ntz) ; to_timestamp_ntz('2024-01-31 10', 'yyyy-MM-dd HH') ; to_date(20240131, 'yyyyMMdd')
unix_timestamp(ts) ; unix_timestamp(d) ; unix_timestamp('2024-01-31 23:30:00') ; to_unix_timestamp('2024', 'yyyy') ; from_unixtime(i) ; from_unixtime(i, 'yy/M/d')
timestamp_seconds(i) ; timestamp_seconds(p) ; timestamp_millis(i) ; timestamp_micros(i) ; unix_seconds(ts) ; unix_millis(ts) ; unix_micros(ts)
date_format(ts, 'yyyy-MM-dd\'T\'HH:mm:ss.SSSXXX') ; date_format(d, 'E EEEE MMM MMMM d D DDD y yy Q QQ QQQ') ; date_format(ntz, 'h hh a H m s S SSSSSSSSS % \'\' L')
date_format(ts, 'X x xx xxx Z ZZZZZ z VV') ; date_format(ts, '')
from_utc_timestamp(ts, 'America/New_York') ; to_utc_timestamp(ts, 'America/New_York') ; from_utc_timestamp(ts, '+05:30') ; to_utc_timestamp(d, 'GMT-3')
convert_timezone('America/New_York', 'Asia/Tokyo', ntz) ; convert_timezone('Europe/Paris', ntz)
"""

_COLLECTIONS = r"""
array(i, p) ; array() ; array(null) ; array(s, null) ; map('k', i, 'l', p) ; map() ; map(id, a) ; named_struct('a b', i, 'c"', s) ; struct(i, s as z, st.k, 1)
size(a) ; cardinality(m) ; array_size(sa) ; element_at(array(i, n), -1) ; element_at(m, 'a') ; try_element_at(a, n) ; get(a, n) ; get(ast, 0)
array_contains(a, 1) ; array_contains(a, p) ; array_contains(sa, u) ; array_contains(ast, st) ; array_position(a, 1) ; array_remove(a, 1) ; array_append(a, i)
array_prepend(sa, u) ; array_distinct(a) ; array_distinct(array(x, x)) ; array_compact(sa) ; array_union(a, array(1, null)) ; array_intersect(a, array(null, 1))
array_except(a, array(1)) ; arrays_overlap(a, array(2, 7)) ; sort_array(a) ; sort_array(sa, false) ; sort_array(ast) ; sort_array(ast, false) ; array_sort(a)
array_min(a) ; array_max(array(x, r)) ; array_max(ast) ; array_join(sa, u) ; array_join(sa, ',', '?') ; slice(a, n, 2) ; slice(a, 1, 0) ; flatten(array(a, a))
array_repeat(s, n) ; sequence(1, n) ; sequence(0, 10, id) ; sequence(d, d + 2) ; arrays_zip(a, sa) ; arrays_zip(a, array(1))
map_keys(m) ; map_values(m) ; sort_array(map_entries(m)) ; map_contains_key(m, 'a') ; map_from_arrays(array(1, 2), array(s, u)) ; map_from_entries(map_entries(m))
str_to_map(s) ; str_to_map('a=1=2&b=&c', '&', '=') ; typeof(p * i) ; typeof(m) ; string(float(148686.125)) ; string(float(1e-45)) ; string(-float(0))
map_concat(m, map('new', i)) ; transform(a, e -> e * i) ; transform(sa, (e, k) -> concat(e, k)) ; transform(ast, e -> e.k) ; filter(a, e -> e > 1)
filter(a, (e, k) -> k > 0) ; transform(a, e -> transform(a, z -> e + z)) ; transform(a, i -> i + 1) ; exists(a, e -> e > 2) ; forall(a, e -> e > 0)
aggregate(a, 0, (acc, e) -> acc + e) ; reduce(a, '', (acc, e) -> concat_ws('-', acc, e), acc -> length(acc)) ; zip_with(a, sa, (l, z) -> concat(l, z))
map_filter(m, (k, v) -> v > 1) ; transform_keys(m, (k, v) -> k || '!') ; transform_values(m, (k, v) -> v / 2)
to_json(struct(i, x, f, p, w, b, s, d, ts, ntz, bin, a, m, st, ast)) ; to_json(a) ; to_json(m) ; to_json(map(id, s)) ; to_json(array(w - w))
to_json(struct(i, ts, ntz, st, null as z), map('ignoreNullFields', 'false', 'timestampFormat', "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX", 'timestampNTZFormat', 'HH'))
from_json(to_json(struct(x, f, w, s, d, ts, ntz, bin, m, ast)), 'x double, f float, w decimal(38,10), s string, d date, ts timestamp, ntz timestamp_ntz, bin binary, m map<string,int>, ast array<struct<k:int,v:string>>')
"""

_WINDOWS = r"""
row_number() over (partition by g order by id desc) ; rank() over (order by g) ; dense_rank() over (order by g desc) ; percent_rank() over (order by g nulls last)
cume_dist() over (order by x) ; ntile(3) over (order by id) ; rank() over (order by st) ; rank() over (order by a desc nulls first)
lag(i) over (order by id) ; lead(s, 2, 'none') over (order by id) ; lag(i, 1, n) over (order by id) ; lag(i) ignore nulls over (order by id) ; lag(i, -1) over (order by id)
nth_value(i, 2) over (order by id) ; first(i) over (partition by g order by id) ; last(i, true) over (order by id) ; first_value(b) ignore nulls over (order by id desc)
last_value(s) over (order by id rows between unbounded preceding and unbounded following) ; sum(i) over (order by g) ; sum(p) over (order by id rows 1 preceding)
avg(p) over (order by id rows between 1 following and 2 following) ; count(*) over () ; max(a) over (partition by g) ; collect_list(i) over (order by id)
sum(id) over (order by i range between 7 preceding and 1 following) ; count(1) over (order by d desc range between 31 preceding and current row)
count(1) over (order by ts range between interval 60 days preceding and current row) ; round(i / sum(i) over (), 2)
"""

_FORMATS = (
    "yyyy-MM-dd", "dd/MM/yyyy", "d/M/y", "dd/MM/yyyy hh:mm a", "dd MMM yy", "MMMM d, yyyy", "yyyyMMddHHmmss", "yyyyMMdd", "yyyy-M",
    "yyyy-MM-dd HH:mm:ss", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "yyyy-MM-dd'T'HH:mm:ssZ", "yyyy-MM-dd'T'HH:mm:ssX",
)  # fmt: skip
_TEXTS = [
    *(f"try_cast(s as {to})" for to in _NUMBERS),
    *(f"string(try_cast(s as {to}))" for to in ("date", "timestamp", "timestamp_ntz")),
    *(f'string(try_to_timestamp(s, "{pattern}"))' for pattern in _FORMATS),
    "string(try_to_date(s))",
    "try_to_date(s, 'dd/MM/yyyy')",
]

_DOCUMENTS = r"""
get_json_object(s, '$.a') ; get_json_object(s, '$.a.b') ; get_json_object(s, '$.list[0]') ; get_json_object(s, '$.s') ; get_json_object(s, "$['a.b']")
get_json_object(s, '$.t') ; get_json_object(s, '$[0].s') ; get_json_object(s, '$.0') ; get_json_object(s, '$') ; json_array_length(s) ; json_object_keys(s)
from_json(s, 'a struct<b:string>, list array<int>, s string, t boolean') ; from_json(s, 'n decimal(22,3)') ; from_json(s, 'n double') ; from_json(s, 'n tinyint')
from_json(s, 'n bigint, m map<string,int>') ; from_json(s, 'ts timestamp, bin binary') ; from_json(s, 'd date') ; from_json(s, 'array<struct<s:string>>')
from_json('{"d":[[1],["x"]],"e":[{"k":1},5],"m":{"k":{"e":"x"}},"z":"19"}', 'd array<array<int>>, e array<struct<k:int>>, m map<string,struct<e:int>>, z date')
from_json(s, 'array<int>') ; from_json(s, 'map<string,string>') ; from_json(s, 'ts timestamp_ntz')
"""

EXPRESSIONS = {
    "t": [
        *_CASTS,
        *_ARITHMETIC,
        *(
            c
            for text in (_OPERATORS, _CONDITIONS, _STRINGS, _MATHS, _DATES, _COLLECTIONS, _WINDOWS)
            for c in split(text)
        ),
    ],
    "texts": _TEXTS,
    "documents": split(_DOCUMENTS),
}

AGGREGATES = split(r"""
count(*) ; count(i) ; count(distinct b) ; count(distinct b, u) ; count(i, b) ; count(st) ; count_if(b) ; count(*) filter (where i > 0) ; sum(i) ; sum(y) ; sum(p) ; sum(w)
sum(x) ; sum(f) ; sum(distinct id % 2) ; sum(null) ; sum(string(i)) ; avg(i) ; avg(p) ; mean(w) ; avg(r) filter (where b) ; avg(distinct p) ; min(s) ; max(x) ; min(d)
max(b) ; min(st) ; max(a) ; min_by(s, i) ; max_by(b, id) ; first(i) ; first(i, true) ; last(b) ignore nulls ; any_value(g) ; sort_array(collect_list(i))
sort_array(collect_set(b)) ; sort_array(array_agg(distinct id % 2)) ; bool_and(b) ; every(i > -9) ; bool_or(b) ; some(b) ; bit_and(i) ; bit_or(i) ; bit_xor(i)
stddev(i) ; std(p) ; stddev_samp(n) ; stddev_pop(i) ; variance(i) ; var_samp(n) ; var_pop(i) ; covar_pop(i, n) ; covar_samp(i, n) ; median(i) ; median(p)
percentile(i, 0.25) ; round(sum(p) / count(*), 1) ; stddev(x) ; var_pop(f) ; median(x)
""")

FAILING = split(r"""
cast('1.5' as int) ; cast('' as double) ; cast('x' as boolean) ; cast('2023-02-29' as date) ; cast('x' as timestamp) ; cast(big as int) ; cast(x as bigint)
cast(p as decimal(5,2)) ; cast(s as decimal(5,2)) ; cast(sa as array<int>) ; big + 1 ; big - 1 ; big * 2 ; y + y ; -y ; abs(big) ; n / i ; n % i ; n div i ; 1 / x ; 1 / p
pmod(n, i) ; big div -1 ; w * w * w ; round(y, -1) ; s = 1 ; a[1] ; a[-1] ; element_at(a, 2) ; try_element_at(a, 0) ; slice(a, 0, 1) ; elt(n, s) ; map(g, 1) ; map(1, 1, 1, 2)
map_concat(m, m) ; map_from_arrays(a, sa) ; sequence(1, 5, -1) ; split_part(s, ',', 0) ; s like 'a\\b' ; make_date(2023, 2, 29) ; make_timestamp(2024, 1, 1, 24, 0, 0)
to_date(s) ; to_date('30/02/2024', 'dd/MM/yyyy') ; to_timestamp(s, 'yyyy') ; unix_timestamp(s) ; timestamp_seconds(big) ; sum(abs(big div 2) + 9000000000000000000 div 2)
""")

INVALID = split(r"""
nope ; st.nope ; i = b ; i + d + d ; '1' + '1' ; s + b ; cast(d as int) ; cast(a as int) ; cast(i as date) ; cast(b as timestamp) ; m = m ; i and b ; if(i, 1, 2) ; upper(a)
coalesce(i, d) ; greatest(i, s) ; x div 2 ; size(s) ; date_add(d, big) ; substr(s) ; sum(d) ; row_number() ; row_number() over () ; sum(sum(i)) ; i + sum(i) ; 128Y
s rlike '(' ; regexp_extract(s, 'a', 1) ; d + interval 1 month 1 day ; count(distinct i) over () ; array_contains(a, '1') ; stack(2, 1, 'a') ; explode(i)
""")
