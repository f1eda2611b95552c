//! `callTracer`'s trees as traces, and the rules that such a tree must meet.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Sent,
    traces::{Trace, paired},
};
use crate::{
    chain::{BlockBuilder, Fields},
    support::json::{Object, excerpt, text_of},
};

/// The EVM allows 1,024 nested calls, each an object in a list.
const MAX_JSON_DEPTH: usize = 2 * 1030;
/// Parsing the deepest tree recurses through about this much, in a debug build.
const STACK_BYTES: usize = 32 << 20;
const SAMPLES: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FrameValidation {
    Off,
    #[default]
    Observe,
    Reject,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    from: Option<&'a str>,
    to: Option<&'a str>,
    value: Option<&'a str>,
    gas: Option<&'a str>,
    gas_used: Option<&'a str>,
    input: Option<&'a str>,
    output: Option<&'a str>,
    error: Option<&'a RawValue>,
    revert_reason: Option<&'a RawValue>,
    calls: Option<Vec<Frame<'a>>>,
}

/// Adds the traces of `debug_traceBlock…`. Returns a warning if trees contradict their transactions
/// and may pass.
pub fn add_call_frames(
    out: &mut BlockBuilder,
    wanted: Fields,
    sent: &[Sent],
    reply: &str,
    validation: FrameValidation,
) -> Result<Option<String>, String> {
    let mut suspects = vec![];
    for (transaction, entry) in paired(sent, reply, "txHash")? {
        let mut add = |root: &Frame<'_>| {
            if root.kind == "STOP" && root.children().is_empty() {
                return Ok(());
            }
            if let Some(why) =
                root.contradiction(transaction).filter(|_| validation != FrameValidation::Off)
            {
                suspects.push(format!("{} ({why})", transaction.hash));
            }
            root.add(out, wanted, transaction, &mut vec![])
        };
        with_tree(&entry, &mut add)
            .map_err(|why| format!("the trace of {}: {why}", transaction.hash))?;
    }
    let message = format!(
        "call frames contradict {} of the {} transactions: {}",
        suspects.len(),
        sent.len(),
        suspects.iter().take(SAMPLES).join(", ")
    );
    match validation {
        _ if suspects.is_empty() => Ok(None),
        FrameValidation::Reject => Err(format!(
            "callFrameValidation failed: {message}. To accept them, set `rpc: \
             {{callFrameValidation: observe}}`"
        )),
        _ => Ok(Some(message)),
    }
}

/// Parses an entry's tree, on a larger stack if it is deeper than serde_json allows by itself.
fn with_tree(
    entry: &Object<'_>,
    visit: &mut (dyn FnMut(&Frame<'_>) -> Result<(), String> + Send),
) -> Result<(), String> {
    let unwrapped;
    let json = match (entry.raw("result"), entry.raw("type")) {
        (Some(json), _) => json,
        // Moonbeam leaves out the wrapper.
        (None, Some(_)) => {
            unwrapped = format!(
                "{{{}}}",
                entry.members().map(|(key, json)| format!("\"{key}\":{json}")).join(",")
            );
            &unwrapped
        }
        (None, None) => {
            return Err(format!(
                "the tracer failed: {}",
                excerpt(entry.plain("error").unwrap_or("no result"))
            ));
        }
    };
    if let Ok(root) = serde_json::from_str(json) {
        return visit(&root);
    }
    if depth(json) > MAX_JSON_DEPTH {
        return Err("it is nested deeper than the EVM allows".into());
    }
    let parse = || {
        let mut reader = serde_json::Deserializer::from_str(json);
        reader.disable_recursion_limit();
        visit(&Frame::deserialize(&mut reader).map_err(|error| excerpt(&error.to_string()))?)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, parse);
        thread
            .map_err(|error| error.to_string())?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn depth(json: &str) -> usize {
    let (mut deepest, mut open, mut in_string, mut escaped) = (0, 0usize, false, false);
    for byte in json.bytes() {
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => open += 1,
            b'}' | b']' if !in_string => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}

impl<'a> Frame<'a> {
    fn children(&self) -> &[Self] {
        self.calls.as_deref().unwrap_or_default()
    }

    fn is(&self, kinds: &[&str]) -> bool {
        kinds.iter().any(|kind| kind.eq_ignore_ascii_case(self.kind))
    }

    fn add(
        &self,
        out: &mut BlockBuilder,
        wanted: Fields,
        transaction: &Sent,
        path: &mut Vec<usize>,
    ) -> Result<(), String> {
        let need = |value: Option<&'a str>, name: &str| {
            value.ok_or_else(|| format!("a {:.20} frame has no `{name}`", self.kind))
        };
        if self.from.into_iter().chain(self.to).any(|address| address.len() != 42) {
            return Err("a frame has an address that is not 20 bytes".into());
        }
        let mut trace = Trace::new(out, wanted, transaction)?;
        trace.set("traceAddress", Some(&format!("[{}]", path.iter().join(","))))?;
        trace.set("subtraces", Some(&self.children().len().to_string()))?;
        for (name, json) in [("error", self.error), ("revertReason", self.revert_reason)] {
            trace.set(name, json.map(|json| text_of(json.get())).as_deref())?;
        }
        let from = Some(need(self.from, "from")?);
        let fields: &[_] =
            if self.is(&["CALL", "CALLCODE", "DELEGATECALL", "STATICCALL", "INVALID"]) {
                trace.set_call(&self.kind.to_ascii_lowercase(), need(self.input, "input")?)?;
                &[
                    ("type", Some("call")),
                    ("callFrom", from),
                    ("callTo", Some(need(self.to, "to")?)),
                    ("callValue", self.value),
                    ("callGas", Some(need(self.gas, "gas")?)),
                    ("callInput", self.input),
                    ("callResultGasUsed", self.gas_used),
                    ("callResultOutput", self.output),
                ]
            } else if self.is(&["CREATE", "CREATE2"]) {
                &[
                    ("type", Some("create")),
                    ("createFrom", from),
                    ("createValue", self.value),
                    ("createGas", Some(need(self.gas, "gas")?)),
                    ("createInit", Some(need(self.input, "input")?)),
                    (
                        "createResultGasUsed",
                        self.to
                            .or(self.output)
                            .map(|_| need(self.gas_used, "gasUsed"))
                            .transpose()?
                            .or(self.gas_used),
                    ),
                    ("createResultCode", self.output),
                    ("createResultAddress", self.to),
                ]
            } else if self.is(&["SELFDESTRUCT"]) {
                &[
                    ("type", Some("suicide")),
                    ("suicideAddress", from),
                    ("suicideRefundAddress", Some(need(self.to, "to")?)),
                    ("suicideBalance", self.value),
                ]
            } else {
                return Err(format!("a frame has the type `{:.20}`", self.kind));
            };
        fields.iter().try_for_each(|&(name, value)| trace.set(name, value))?;
        for (position, child) in self.children().iter().enumerate() {
            path.push(position);
            child.add(out, wanted, transaction, path)?;
            path.pop();
        }
        Ok(())
    }

    /// How a root frame contradicts its transaction, or its own children.
    fn contradiction(&self, transaction: &Sent) -> Option<&'static str> {
        let right_target = match &transaction.to {
            Some(to) => self.is(&["CALL", "INVALID"]) && same(self.to, to),
            None => self.is(&["CREATE", "CREATE2"]),
        };
        match () {
            () if !same(self.from, &transaction.from) => Some("its root is not from the sender"),
            () if !right_target => Some("its root does not go where the transaction does"),
            () => {
                self.has_stray_child().then_some("a frame is not from the account that was running")
            }
        }
    }

    fn has_stray_child(&self) -> bool {
        let running = if self.is(&["DELEGATECALL", "CALLCODE"]) { self.from } else { self.to };
        self.children().iter().any(|child| {
            running.is_some_and(|running| !same(child.from, running)) || child.has_stray_child()
        })
    }
}

fn same(address: Option<&str>, other: &str) -> bool {
    address.is_some_and(|address| address.eq_ignore_ascii_case(other))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::chain::evm::{EVM, TRACES};

    fn address(n: u8) -> String {
        format!("0x{n:040x}")
    }

    fn add(tree: &str, validation: FrameValidation) -> Result<Option<String>, String> {
        let sent = [Sent {
            index: "0".into(),
            hash: "0xaa".into(),
            from: address(1),
            to: Some(address(1)),
            is_system: false,
        }];
        let wanted = (0..EVM.kinds[TRACES].fields.len()).collect();
        add_call_frames(
            &mut BlockBuilder::new(&EVM, 0),
            wanted,
            &sent,
            &format!(r#"[{{"result":{tree}}}]"#),
            validation,
        )
    }

    fn call(from: u8, children: &str) -> String {
        let frame = json!({"type": "CALL", "from": address(from), "to": address(1), "gas": "0x1", "input": "0x", "calls": []});
        frame.to_string().replace("[]", &format!("[{children}]"))
    }

    #[test]
    fn a_stray_frame_is_ignored_reported_or_refused() {
        let tree = call(1, &call(2, ""));
        assert_eq!(add(&tree, FrameValidation::Off), Ok(None));
        assert!(
            add(&tree, FrameValidation::Observe)
                .unwrap()
                .unwrap()
                .contains("1 of the 1 transactions: 0xaa")
        );
        assert!(add(&tree, FrameValidation::Reject).unwrap_err().contains("callFrameValidation"));
        assert!(
            add(&tree.replace("CALL", "JUMP"), FrameValidation::Off).unwrap_err().contains("JUMP")
        );
    }

    #[test]
    fn takes_the_deepest_real_tree_and_no_deeper() {
        let nested = |depth| (0..depth).fold(String::new(), |inner, _| call(1, &inner));
        assert_eq!(add(&nested(1025), FrameValidation::Reject), Ok(None));
        assert!(add(&nested(3000), FrameValidation::Reject).unwrap_err().contains("deeper"));
    }
}
