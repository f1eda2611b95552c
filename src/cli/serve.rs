pub async fn run(_: &super::Session<'_>) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
