//! RLP written straight from the hex of a node's JSON, so that each structure is a list of field
//! names.

use alloy_rlp::{Encodable, Header};

use crate::{
    chain::parse_number,
    support::json::{Object, excerpt},
};

/// The fields that are byte strings. All others are numbers.
const BYTES: &str = "parentHash sha3Uncles miner stateRoot transactionsRoot receiptsRoot \
                     logsBloom extraData mixHash withdrawalsRoot parentBeaconBlockRoot \
                     requestsHash blockAccessListHash to from input address sourceHash requestId \
                     ticketId refundTo retryTo beneficiary retryData feeToken keyId token \
                     selector target witness account proposer extDataHash feeCurrency";

pub type Outcome = Result<(), String>;

#[derive(Default)]
pub struct Rlp(pub Vec<u8>);

impl Rlp {
    pub fn list(&mut self, fill: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        let start = self.0.len();
        fill(self)?;
        let end = self.0.len();
        Header { list: true, payload_length: end - start }.encode(&mut self.0);
        let header = self.0.len() - end;
        self.0[start..].rotate_right(header);
        Ok(())
    }

    pub fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Outcome,
    ) -> Outcome {
        self.list(|rlp| items.into_iter().try_for_each(|item| write(rlp, item)))
    }

    pub fn value(&mut self, value: impl Encodable) -> Outcome {
        value.encode(&mut self.0);
        Ok(())
    }

    pub fn bytes(&mut self, hex: &str) -> Outcome {
        let length = hex.len().saturating_sub(2) / 2;
        if length == 1 {
            return self.value(&decode(hex)?[..]);
        }
        Header { list: false, payload_length: length }.encode(&mut self.0);
        let start = self.0.len();
        self.0.resize(start + length, 0);
        const_hex::decode_to_slice(hex, &mut self.0[start..]).map_err(|_| not_hex(hex))
    }

    pub fn number(&mut self, text: &str) -> Outcome {
        match text {
            "true" | "false" => self.value(text == "true"),
            _ => self.value(
                parse_number(text)
                    .filter(|(_, negative)| !negative)
                    .ok_or_else(|| not_hex(text))?
                    .0,
            ),
        }
    }

    /// Writes the fields named, separated by spaces. One that is absent is empty, as is zero.
    pub fn fields(&mut self, object: &Object<'_>, names: &str) -> Outcome {
        static IS_BYTES: std::sync::LazyLock<alloy_primitives::map::HashSet<&str>> =
            std::sync::LazyLock::new(|| BYTES.split_ascii_whitespace().collect());
        names.split_ascii_whitespace().try_for_each(|name| match object.plain(name) {
            None => self.value(0u8),
            Some(hex) if IS_BYTES.contains(name) => self.bytes(hex),
            Some(number) => self.number(number),
        })
    }
}

pub fn decode(hex: &str) -> Result<Vec<u8>, String> {
    const_hex::decode(hex).map_err(|_| not_hex(hex))
}

fn not_hex(text: &str) -> String {
    format!("`{}` is not hex", excerpt(text))
}
