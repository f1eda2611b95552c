# What is received and sent adds up, and a mint counts against the zero address.
given:
  - {block: 1, transfers: {to: &ann 0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, value: 100}}
  - {block: 2, transfers: {from: *ann, to: &bob 0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, value: 30}}
  - {block: 2, transfers: {from: *bob, to: *ann, value: 5}}

expect:
  Balance:
    - {id: eth-0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48-0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, value: 75}
    - {id: eth-0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48-0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, value: 25}
    - {id: eth-0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48-0x0000000000000000000000000000000000000000, value: -100}
