# The last approval counts, and one of 0 removes the allowance.
given:
  - block: 1
    approvals:
      - {owner: &ann 0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, spender: &bob 0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, value: 9}
      - {owner: *bob, spender: *ann, value: 8}
      - {owner: *ann, spender: *bob, value: 7}
  - {block: 2, approvals: {owner: *bob, spender: *ann, value: 0}}

expect:
  Allowance:
    - {id: eth-0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48-0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, value: 7}
absent:
  Allowance: [eth-0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48-0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb-0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
