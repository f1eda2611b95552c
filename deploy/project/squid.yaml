# USDC transfers on two chains, in one table. Compose and Kubernetes both mount this file.

database:
  url: ${DATABASE_URL}

api:
  host: ${LISTEN_HOST:-0.0.0.0}
  port: ${API_PORT:-4350}

chains:
  ethereum:
    sources:   # the alert rules know the first source by the name `primary`
      - type: portal
        name: primary
        url: ${ETHEREUM_PORTAL_URL:-https://portal.sqd.dev/datasets/ethereum-mainnet}
      - type: rpc
        name: standby
        url: ${ETHEREUM_RPC_URL}
        network: ethereum-mainnet
    range:
      from: ${ETHEREUM_FROM_BLOCK:-6_082_465}
    prometheus: &prometheus   # each chain has a container of its own, so one port serves all
      host: ${LISTEN_HOST:-0.0.0.0}
      port: ${METRICS_PORT:-3000}
    events:
      - &transfers
        table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
        address: 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48

  base:
    sources:
      - type: portal
        name: primary
        url: ${BASE_PORTAL_URL:-https://portal.sqd.dev/datasets/base-mainnet}
      - type: rpc
        name: standby
        url: ${BASE_RPC_URL}
        network: base-mainnet
    range:
      from: ${BASE_FROM_BLOCK:-2_797_221}
    prometheus: *prometheus
    events:
      - <<: *transfers
        address: 0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913
