// The module that handlers import. `api.d.ts` is what their authors see of it.

export { abiDecode, abiEncode, keccak256 } from "./abi";
export { BigDecimal } from "./decimal";
export { on } from "./runtime";
