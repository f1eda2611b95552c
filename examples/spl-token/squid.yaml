# The transfer instructions of both SPL token programs. They need no IDL file.
#
#   FROM_SLOT=361774429 TO_SLOT=361774429 squid process
#   squid sql "select mint, count(*), sum(amount) from checked_transfers group by mint order by 2 desc, 1 limit 3"

chains:
  solana:
    kind: solana
    sources:
      - type: portal
        url: ${PORTAL_URL:-https://portal.sqd.dev/datasets/solana-mainnet}
    range:
      from: ${FROM_SLOT:-361774429}
      to: ${TO_SLOT:-}

    calls:
      # `source` and `destination` are token accounts, not their owners.
      - table: transfers
        idl: spl-token
        instruction: transfer
        address: &token-programs
          - TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA   # Token
          - TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb   # Token-2022

      # Only this instruction names its mint. For one token, add `where: {mint: <address>}`.
      - table: checked_transfers
        idl: spl-token
        instruction: transfer_checked
        address: *token-programs
