# Token 1 has metadata and changes hands. Token 2 has no URI, and is burnt.
given:
  - {block: 1, transfers: [{to: &ann 0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, tokenId: 1}, {to: *ann, tokenId: 2}]}
  - {block: 2, transfers: {from: *ann, to: &bob 0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, tokenId: 1}}
  - {block: 3, transfers: {from: *ann, tokenId: 2}}

reads:
  - &uri {address: 0xBC4CA0EdA7647A8aB7C2061c2E118A18a936f13D, function: tokenURI(uint256) returns (string), args: [1], returns: "ipfs://apes/1"}
  - {<<: *uri, args: [2], returns: null}

fetches:
  - url: ipfs://apes/1
    text: '{"name": "One", "attributes": [{"trait_type": "Fur", "value": "Gold"}, "junk"]}'

expect:
  Token:
    - {id: 1, owner: *bob, name: One, image: null, traits: [{name: Fur, value: Gold}]}
  Owner:
    - {id: *ann, tokenCount: 0}
    - {id: *bob, tokenCount: 1}
absent:
  Token: [2]
