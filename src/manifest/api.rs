use super::*;
impl Manifest {
    pub fn served(&self, _: Option<&str>) -> Result<Vec<Option<&str>>> {
        Ok(vec![])
    }
    pub fn api(&self, _: Option<&str>) -> Result<()> {
        Ok(())
    }
    pub fn check_ports(&self, _: &[Chain<'_>]) -> Result<()> {
        Ok(())
    }
}
