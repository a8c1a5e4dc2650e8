# yaml-language-server: $schema=../../schemas/tests.schema.json
tests:
  - name: a day that is loaded again is replaced, and the others stay
    existing:
      - {day: 2026-03-02, receipt: 1, item: mug, amount: 9.50}
      - {day: 2026-03-03, receipt: 2, item: mug, amount: 9.50}
    given:
      source: [{day: 2026-03-03, receipt: 3, item: pen, amount: 1.50}]
    expect:
      rows:
        - {day: 2026-03-02, receipt: 1}
        - {day: 2026-03-03, receipt: 3, amount: 1.5}
