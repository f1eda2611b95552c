# The hashes are those that EIP-137 gives for `eth` and `foo.eth`.
given:
  - block: 1
    new_owners: {label: 0x4f5b812789fc606be1b3b16908db13fc7a9adf7ca72641f84d75b47069d3d7f0, owner: &ann 0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  - block: 2
    new_owners:
      node: &eth 0x93cdeb708b7545dc668eb9280176169d1c33cfd8ed6f04690a0bcc88a93fc4ae
      label: 0x41b1a0649752af1b28b3dc29a1556eee781e4a4c3a1f7f53f90fa834de098c4d
      owner: *ann
  - block: 3
    transfers: {node: &foo 0xde9b09fd7c5f901e23a3f19fecc54828e9c848539801e86591bd9801b019f84f, owner: &bob 0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb}

expect:
  Domain:
    - {id: *eth, name: eth, owner: *ann, subdomainCount: 1}
    - {id: *foo, parent: *eth, owner: *bob, resolver: null}
