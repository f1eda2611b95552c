# Blocks from a file, through a program of your own. Needs python3.
chains:
  demo:
    sources:
      - {type: custom, command: [python3, source.py, blocks.jsonl]}
    range: {from: 1, to: 3}
    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
