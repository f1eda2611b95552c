# yaml-language-server: $schema={schema_file}

database:
  url: ${{DATABASE_URL:-}}   # empty: an embedded Postgres under .squid/

api:
  port: 4350   # `squid run` serves GraphQL here

chains:
  {chain}:
    sources:   # in order of preference; `squid probe` tries them
      - type: portal
        url: ${{PORTAL_URL:-https://portal.sqd.dev/datasets/{network}}}
      # A standby, used while the Portal is down. Put RPC_URL in .env.
      # - {{type: rpc, url: "${{RPC_URL}}"{node_network}}}

    range:
      from: ${{FROM_BLOCK:-{from}}}   # add `to` to stop at a block

    events:
{events}
