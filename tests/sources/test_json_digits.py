from decimal import Decimal


def test_a_number_of_any_length_keeps_its_digits(embedded):
    digits = "9876543219876543219876543"
    wholes = [sign + digits[:count] for count in range(14, 25) for sign in ("", "-")]
    fractions = [f"{digits[:at]}.{digits[at:count]}" for count in range(14, 20) for at in range(count - 12, count)]
    numbers = [*wholes, *fractions, f"{digits[:17]}e-2", "18446744073709551615", "-9223372036854775808"]
    embedded.file("in.json", "\n".join(f'{{"id": {at}, "n": {each}}}' for at, each in enumerate(numbers)))
    embedded.load({"type": "json", "path": "in.json", "read": {"schema": "id int, n decimal(38,12)"}})
    assert sorted(embedded.rows("id", "n")) == list(enumerate(map(Decimal, numbers)))
