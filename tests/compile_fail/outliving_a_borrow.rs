use devbuf::prelude::*;

fn view(buffer: Buffer<f32, Cpu>) -> Result<Vec<f32>> {
    let view = buffer.view().reverse(0)?;
    drop(buffer);
    view.to_vec()
}

fn guard(mut buffer: Buffer<f32, Cpu>) -> Result<f32> {
    let guard = buffer.host()?;
    buffer.fill(0.0)?;
    Ok(guard[0])
}

fn lent(buffer: Buffer<f32, Cpu>) -> Result<()> {
    let _tensor = buffer.as_dl_tensor()?;
    drop(buffer);
    Ok(())
}

fn two_writers(mut buffer: Buffer<f32, Cpu>) -> Result<()> {
    let mut first = buffer.view_mut();
    first.copy_from(&buffer)
}

fn main() {}
