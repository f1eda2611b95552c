# The owners and metadata of an ERC-721 collection, by handlers. Put an archive node's RPC_URL in .env, then `squid run`.

database:
  url: ${DATABASE_URL:-}   # empty: an embedded Postgres under .squid/

entities: schema.graphql

api:
  port: ${API_PORT:-4350}

chains:
  eth:
    sources:
      - type: portal
        url: ${PORTAL_URL:-https://portal.sqd.dev/datasets/ethereum-mainnet}
      - type: rpc   # makes the reads, and stands in for the Portal
        url: ${RPC_URL}

    range:
      from: ${FROM_BLOCK:-12_287_507}   # the collection's first block
      to: ${TO_BLOCK:-}                 # empty: follow the tip

    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 indexed tokenId)
        address: ${COLLECTION:-0xBC4CA0EdA7647A8aB7C2061c2E118A18a936f13D}   # Bored Ape Yacht Club

    handlers: handlers.ts
    fetch:
      allow: ["${METADATA_ORIGIN:-*}"]   # *: every public address
      ipfsGateway: ${IPFS_GATEWAY:-https://ipfs.io}
