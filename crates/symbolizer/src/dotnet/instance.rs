//! The signatures by which a ReadyToRun image lists the generic instantiations that it has code for.

use super::metadata::Metadata;
use super::schema::{MEMBER_REF, METHOD_DEF};
use super::signature::{Dialect, MAX_METHOD_NAME, MAX_TYPE_DEPTH, Token, array_rank, element, primitive};
use crate::bytes::Bytes;

/// The longest signature, in bytes.
pub(super) const MAX_SIGNATURE: usize = 2048;

const HAS_TYPE_ARGUMENTS: u32 = 0x04;
const IS_SLOT: u32 = 0x08;
const IS_MEMBER_REF: u32 = 0x10;
const HAS_CONSTRAINT: u32 = 0x20;
const HAS_OWNER: u32 = 0x40;
const HAS_MODULE: u32 = 0x80;

/// The module index of the image's own assembly.
pub(super) const OWN_MODULE: u32 = 0;

/// A method, as far as its name depends on the signature: the runtime leaves out a method's own type arguments.
pub(super) struct Instance<'a> {
    /// The index of the module that `token` belongs to.
    pub(super) module: u32,
    pub(super) token: Token,
    /// The signature of its type, and the module in which that starts.
    owner: Option<(Bytes<'a>, u32)>,
}

impl<'a> Instance<'a> {
    pub(super) fn plain(module: u32, row: u32) -> Self {
        Self { module, token: Token { table: METHOD_DEF, row }, owner: None }
    }

    /// Reads a whole signature, and tells `needs` each module that the name draws on.
    pub(super) fn parse(bytes: &mut Bytes<'a>, needs: &mut impl FnMut(u32)) -> Option<Self> {
        let flags = bytes.compressed().filter(|flags| flags & IS_SLOT == 0)?;
        let context = if flags & HAS_MODULE != 0 { bytes.compressed()? } else { OWN_MODULE };
        let owner = (flags & HAS_OWNER != 0).then_some((*bytes, context));
        let mut module = context;
        if owner.is_some() {
            if let [element::IN_MODULE, index @ ..] = bytes.0
                && flags & HAS_MODULE == 0
            {
                module = Bytes(index).compressed()?;
            }
            skip_type(bytes, needs, 0)?;
        }
        needs(module);
        let table = if flags & IS_MEMBER_REF != 0 { MEMBER_REF } else { METHOD_DEF };
        let token = Token { table, row: bytes.compressed()? };
        let arguments = if flags & HAS_TYPE_ARGUMENTS != 0 { bytes.compressed()? } else { 0 };
        for _ in 0..arguments + u32::from(flags & HAS_CONSTRAINT != 0) {
            skip_type(bytes, &mut |_| {}, 0)?;
        }
        Some(Self { module, token, owner })
    }

    /// ``Namespace.Type`1[System.Int32].Name(!0)``. `metadata` gives that of a module index.
    pub(super) fn name<'m>(
        &self,
        dialect: Dialect,
        metadata: &impl Fn(u32) -> Option<&'m Metadata>,
    ) -> Option<String> {
        let home = metadata(self.module)?;
        let mut name = String::new();
        match self.owner {
            None => name = home.declaring_type(self.token)?,
            Some((mut bytes, module)) => {
                print_type(&mut bytes, module, metadata, &mut name)?;
                // A row number means nothing outside its own module, so make sure that this is the one.
                if self.token.table == METHOD_DEF {
                    name.strip_prefix(&home.declaring_type(self.token)?)
                        .filter(|rest| rest.is_empty() || rest.starts_with('['))?;
                }
            }
        }
        Some(format!("{name}.{}", home.method_name(self.token, dialect)?))
    }
}

fn skip_type(bytes: &mut Bytes<'_>, needs: &mut impl FnMut(u32), depth: usize) -> Option<()> {
    let depth = Some(depth + 1).filter(|&depth| depth <= MAX_TYPE_DEPTH)?;
    match bytes.u8()? {
        element::CLASS | element::VALUE_TYPE | element::TYPE_PARAMETER | element::METHOD_PARAMETER => {
            bytes.compressed().map(drop)
        }
        element::IN_MODULE => {
            needs(bytes.compressed()?);
            skip_type(bytes, needs, depth)
        }
        element::POINTER | element::BY_REFERENCE | element::VECTOR => skip_type(bytes, needs, depth),
        element::ARRAY => skip_type(bytes, needs, depth).and_then(|()| array_rank(bytes)).map(drop),
        element::INSTANTIATION => {
            skip_type(bytes, needs, depth)?;
            (0..bytes.compressed()?).try_for_each(|_| skip_type(bytes, needs, depth))
        }
        element::FUNCTION_POINTER => {
            let _convention = bytes.u8()?;
            (0..=bytes.compressed()?).try_for_each(|_| skip_type(bytes, needs, depth))
        }
        other => primitive(other).map(drop),
    }
}

/// Only for a type that [`skip_type`] has passed, which bounds the depth.
fn print_type<'m>(
    bytes: &mut Bytes<'_>,
    module: u32,
    metadata: &impl Fn(u32) -> Option<&'m Metadata>,
    name: &mut String,
) -> Option<()> {
    match bytes.u8().filter(|_| name.len() <= MAX_METHOD_NAME)? {
        element::CLASS | element::VALUE_TYPE => {
            *name += &metadata(module)?.type_name(Token::of_type(bytes)?)?
        }
        element::IN_MODULE => {
            let module = bytes.compressed()?;
            print_type(bytes, module, metadata, name)?;
        }
        element::POINTER => print_type(bytes, module, metadata, name).map(|()| name.push('*'))?,
        element::VECTOR => print_type(bytes, module, metadata, name).map(|()| name.push_str("[]"))?,
        element::INSTANTIATION => {
            print_type(bytes, module, metadata, name)?;
            for index in 0..bytes.compressed()? {
                name.push(if index == 0 { '[' } else { ',' });
                print_type(bytes, OWN_MODULE, metadata, name)?;
            }
            name.push(']');
        }
        other => *name += primitive(other)?.1,
    }
    Some(())
}
