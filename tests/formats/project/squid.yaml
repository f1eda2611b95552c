entities: schema.graphql
x-transfers: &transfers
  table: transfers
  signature: Transfer(address indexed from, address indexed to, uint256 value)
  address: 0x1111111111111111111111111111111111111111
  indexes: [to]
chains:
  eth:
    sources: [{type: portal, url: "${ETH_URL}"}]
    range: {from: 1}
    mappings: [balances.sql]
    events:
      - *transfers
      - {table: "${SECOND_TABLE:-added}", signature: "Transfer(address indexed a, address indexed b, uint256 c)"}
    fields: {log: [data]}
    logs: [{where: {address: 0x1111111111111111111111111111111111111111}, range: {from: 5}}]
  bsc:
    sources: [{type: portal, url: "${BSC_URL}"}]
    range: {from: 1}
    mappings: [balances.sql]
    events: [*transfers]
