//! `MethodDesc`: which method a body belongs to.

use std::sync::Arc;

use perfbridge_symbolizer::AssemblyMetadata;

use super::Assembly;
use super::layout::Layout;
use super::reader::{Offset, Reader, Refusal, Result, check, printable};
use super::types::{Lifetime, Types};

const KIND_MASK: u16 = 7;
const IL: u16 = 0;
const INSTANTIATED: u16 = 5;
const DYNAMIC: u16 = 7;

/// Flags for the optional slots that follow a `MethodDesc`, in their order, and the sizes of the first two.
const OPTIONAL_SLOTS: [(u16, u64); 2] = [(0x08, 8), (0x10, 16)];
const HAS_CODE_SLOT: u16 = 0x20;

const METHOD_DEF_TABLE: u32 = 0x0600_0000;
const MAX_SIGNATURE: u32 = 64 << 10;

/// A method, spelled as the runtime's events spell it.
#[derive(Clone)]
pub struct NamedMethod {
    /// Its assembly.
    pub assembly: Arc<Assembly>,
    /// `Namespace.Type.Name(int32)`.
    pub function: String,
    /// Its `MethodDef` token. Dynamic methods and IL stubs have none.
    pub token: Option<u32>,
}

pub(super) struct MethodDesc {
    pub(super) address: u64,
    /// Its type's `MethodTable`.
    table: u64,
    kind: Kind,
    /// The start of the first body that the JIT made for it.
    pub(super) first_body: Option<u64>,
}

enum Kind {
    /// By its row in the metadata.
    Defined(u32),
    Dynamic(Dynamic),
}

/// A `DynamicMethod` or an IL stub, which keeps its own name.
pub(super) struct Dynamic {
    /// Its name and then its signature. A scan only hashes them.
    pub(super) text: Vec<u8>,
    pub(super) name_length: usize,
    /// Where the two lie, which often tells it from an earlier method of the same name.
    pub(super) pointers: [u64; 2],
}

impl MethodDesc {
    /// The address of the chunk that holds the one at `address`, and its index there.
    #[inline]
    pub(super) fn chunk(reader: &mut Reader, layout: &Layout, address: u64) -> Result<(u64, u8)> {
        let index = reader.u8(address.plus(layout.method.chunk_index))?;
        Ok((address.wrapping_sub(8 * u64::from(index) + layout.method.chunk_header_size), index))
    }

    pub(super) fn is_dynamic(reader: &mut Reader, layout: &Layout, address: u64) -> bool {
        reader.u16(address.plus(layout.method.flags)).is_ok_and(|flags| flags & KIND_MASK == DYNAMIC)
    }

    pub(super) fn read(reader: &mut Reader, layout: &Layout, address: u64) -> Result<Self> {
        let ((chunk, index), layout) = (Self::chunk(reader, layout, address)?, &layout.method);
        let is_inside = address.is_multiple_of(8) && index <= reader.u8(chunk.plus(layout.chunk_size))?;
        check(is_inside, "a method lies outside its chunk")?;
        let table = reader.pointer(chunk.plus(layout.chunk_table))?;

        let flags = reader.u16(address.plus(layout.flags))?;
        let size = match flags & KIND_MASK {
            IL => Some(layout.size),
            INSTANTIATED => Some(layout.instantiated_size),
            DYNAMIC => Some(layout.dynamic_size),
            _ => None,
        };
        let first_body = size.filter(|_| flags & HAS_CODE_SLOT != 0).map(|size| {
            let earlier = OPTIONAL_SLOTS.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, size)| size);
            reader.pointer(address.plus(size + earlier.sum::<u64>())).map(|start| start & !1)
        });

        let kind = if flags & KIND_MASK == DYNAMIC {
            let dynamic_flags = reader.u32(address.plus(layout.dynamic_flags))?;
            let [is_stub, is_emitted] = layout.dynamic_kinds.map(|kind| dynamic_flags & kind != 0);
            check(is_stub != is_emitted, "a dynamic method is of no known kind")?;
            let name_address = reader.pointer(address.plus(layout.dynamic_name))?;
            let signature = reader.pointer(address.plus(layout.signature))?;
            let signature_size = reader.u32(address.plus(layout.signature_size))?;
            let mut text = reader.c_string(name_address)?;
            check(
                is_emitted || printable(&text)?.starts_with("IL_STUB"),
                "an IL stub does not have a stub's name",
            )?;
            let name_length = text.len();
            reader.append(signature, signature_size, MAX_SIGNATURE, &mut text)?;
            Kind::Dynamic(Dynamic { text, name_length, pointers: [name_address, signature] })
        } else {
            let low = u32::from(reader.u16(address.plus(layout.token))?) % (1 << layout.token_bits);
            let high = u32::from(reader.u16(chunk.plus(layout.chunk_token))?);
            Kind::Defined((high << layout.token_bits | low) % (1 << 24))
        };
        Ok(Self { address, table, kind, first_body: first_body.transpose()? })
    }

    /// The method whose body starts at `start`.
    pub(super) fn of_body(reader: &mut Reader, layout: &Layout, address: u64, start: u64) -> Result<Self> {
        let method = Self::read(reader, layout, address)?;
        // It has no metadata to be checked against, but only ever one body.
        check(
            method.dynamic().is_none() || method.first_body == Some(start),
            "a dynamic method has another body",
        )?;
        Ok(method)
    }

    pub(super) fn dynamic(&self) -> Option<&Dynamic> {
        match &self.kind {
            Kind::Dynamic(dynamic) => Some(dynamic),
            Kind::Defined(_) => None,
        }
    }

    pub(super) fn name(&self, types: &mut Types<'_>, lifetime: Lifetime) -> Result<NamedMethod> {
        let dialect = types.layout.dialect();
        match &self.kind {
            Kind::Defined(row) => {
                let owner = types.defined(self.table, lifetime)?;
                let name =
                    owner.assembly.with_metadata(|metadata| metadata?.method_name(owner.row, *row, dialect));
                let name = name.ok_or(Refusal::Inconsistent("a method does not belong to its type"))?;
                let (function, token) = (format!("{}.{name}", owner.name), Some(METHOD_DEF_TABLE | row));
                Ok(NamedMethod { assembly: owner.assembly, function, token })
            }
            Kind::Dynamic(Dynamic { text, name_length, .. }) => {
                let (name, signature) = text.split_at(*name_length);
                let name = printable(name)?;
                let assembly = types.assembly_of(self.table, lifetime)?;
                let parameters = assembly
                    .with_metadata(|metadata| AssemblyMetadata::parameters(signature, metadata, dialect));
                let parameters = parameters.ok_or(Refusal::Inconsistent("a signature is not one"))?;
                Ok(NamedMethod {
                    assembly,
                    function: ["dynamicClass.", name, &parameters].concat(),
                    token: None,
                })
            }
        }
    }
}
