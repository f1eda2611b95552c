#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
pub struct Limits {}
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct QueryScalar {}
