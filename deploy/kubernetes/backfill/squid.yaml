# USDC transfers as Parquet files.

chains:
  ethereum:
    sources:
      - type: portal
        url: ${ETHEREUM_PORTAL_URL:-https://portal.sqd.dev/datasets/ethereum-mainnet}
    range:
      from: ${ETHEREUM_FROM_BLOCK:-6_082_465}
      to: ${TO_BLOCK:-}   # shards need it; without it, one process follows the tip
    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
        address: 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48
    files:
      dest: ${DEST}   # s3://bucket/prefix
      format: parquet
