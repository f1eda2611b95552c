use super::*;
pub fn read<'a>(_: &Place<'a>, _: &mut decoded::Tables<'a>) -> Result<()> {
    Ok(())
}
