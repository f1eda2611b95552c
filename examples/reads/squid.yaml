# A token's balances by `balanceOf`, and the price of ether each hour, with no code.
# `RPC_URL=… squid run` indexes them and serves GraphQL. Old blocks need an archive node.

database:
  url: ${DATABASE_URL:-}   # empty: an embedded Postgres under .squid/

api:
  port: ${API_PORT:-4350}

chains:
  eth:
    sources:
      - type: portal
        url: ${PORTAL_URL:-https://portal.sqd.dev/datasets/ethereum-mainnet}
      - type: rpc
        url: ${RPC_URL}

    range:
      from: ${FROM_BLOCK:-21_000_000}   # any start gives right balances
      to: ${TO_BLOCK:-}                 # empty: follow the tip

    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
        address: ${TOKEN:-0xae7ab96520DE3A18E5e111B5EaAb095312D7fE84}   # stETH, whose balances are no sums of transfers

    reads:
      - &balance
        table: balances
        on: transfers
        address: $address
        function: balanceOf(address holder) returns (uint256 balance)
        args: [$from]
      - <<: *balance
        args: [$to]
        indexes: [[holder, block_number]]

      - table: prices
        every: {seconds: 3600}
        address: ${ORACLE:-0x5f4eC3Df9cbd43714FE2740f5E3616155c5b8419}   # Chainlink's ETH/USD, with 8 decimals
        function: latestAnswer() returns (int256 answer)
