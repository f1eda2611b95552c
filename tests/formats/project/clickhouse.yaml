chains:
  eth:
    sources: [{type: portal, url: "${ETH_URL}"}]
    range: {from: 1}
    clickhouse: {url: "${CH_URL}", database: "${CH_DATABASE}"}
    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
        address: 0x1111111111111111111111111111111111111111
