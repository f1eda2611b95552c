chains:
  eth:
    sources: [{type: portal, url: "${ETH_URL}"}]
    range: {from: 1, to: "${TO}"}
    files: {dest: out, format: csv}
    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
        address: 0x1111111111111111111111111111111111111111
