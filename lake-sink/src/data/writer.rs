use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::row::{RowConverter, SortField};
use connector_core::Result;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, SchemaDescriptor};

use super::upload::Upload;
use super::{RowGroup, Statistics};
use crate::io::Io;

/// A row group holds about this much before encoding, which bounds the memory to read it again.
const ROW_GROUP_BYTES: usize = 16 << 20;
/// A file takes no more row groups past this size, which bounds what one changed row rewrites.
const FILE_BYTES: usize = 32 << 20;
const PIECE_BYTES: usize = 2 << 20;

/// A finished, durable file.
pub(crate) struct Written {
    pub name: String,
    pub bytes: u64,
    pub statistics: Statistics,
}

/// One column of a row group that is made from another.
pub(crate) enum Column {
    /// As it is there: its encoded bytes are copied where they can be.
    Same,
    Changed(ArrayRef),
}

/// Writes one Parquet file.
pub(crate) struct FileWriter {
    io: Io,
    name: String,
    schema: SchemaRef,
    parquet_schema: Arc<SchemaDescriptor>,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    upload: Upload,
    /// The leaves of the open row group; none between groups.
    leaves: Vec<ArrowColumnWriter>,
    group_bytes: usize,
}

impl FileWriter {
    /// A file for rows like `sample`.
    pub fn for_rows(io: &Io, name: String, sample: &RecordBatch) -> Result<Self> {
        let repeats = |field: &Field| sample.column_by_name(field.name()).is_some_and(repeats);
        Self::new(io, name, sample.schema(), repeats)
    }

    /// A file of `schema` whose columns get a dictionary if `repeats` says so.
    pub fn new(
        io: &Io,
        name: String,
        schema: SchemaRef,
        repeats: impl Fn(&Field) -> bool,
    ) -> Result<Self> {
        // Delta encodings would be smaller and quicker still, but some engines cannot read them.
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        for field in schema.fields() {
            let path = ColumnPath::new(vec![field.name().clone()]);
            // Delta has no bounds for bytes, and finding them holds four copies of a large message.
            if *field.data_type() == DataType::Binary {
                properties =
                    properties.set_column_statistics_enabled(path.clone(), EnabledStatistics::None);
            }
            properties = properties.set_column_dictionary_enabled(path, repeats(field));
        }
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let (file, factory) =
            ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)
                .and_then(ArrowWriter::into_serialized_writer)
                .map_err(|cause| io.parquet_failure("encode", &name, cause))?;
        Ok(Self {
            parquet_schema: Arc::new(file.schema_descr().clone()),
            upload: Upload::new(io, &name),
            io: io.clone(),
            name,
            schema,
            file,
            factory,
            leaves: Vec::new(),
            group_bytes: 0,
        })
    }

    pub fn is_full(&self) -> bool {
        self.file.bytes_written() >= FILE_BYTES
    }

    /// Roughly the memory that the writer holds.
    pub fn memory(&self) -> usize {
        self.file.inner().capacity()
            + self.leaves.iter().map(ArrowColumnWriter::memory_size).sum::<usize>()
    }

    /// Adds rows, which should be one of [`pieces`].
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.encode(rows).map_err(|cause| self.failure(cause))?;
        self.group_bytes += size(rows);
        if self.group_bytes >= ROW_GROUP_BYTES {
            self.end_group()?;
        }
        Ok(())
    }

    /// Adds a row group made from `from`, asking `column` for one column at a time.
    pub fn write_from(
        &mut self,
        from: &RowGroup,
        mut column: impl FnMut(&Field) -> Result<Column>,
    ) -> Result<()> {
        self.end_group()?;
        let failure = |cause| self.io.parquet_failure("encode", &self.name, cause);
        let index = self.file.flushed_row_groups().len();
        let mut leaves = self.factory.create_column_writers(index).map_err(failure)?.into_iter();
        let mut group = self.file.next_row_group().map_err(failure)?;
        for (field, root) in
            self.schema.fields().iter().zip(self.parquet_schema.root_schema().get_fields())
        {
            let values = match column(field)? {
                Column::Changed(values) => values,
                Column::Same => match from.copy(root, &mut group).map_err(failure)? {
                    0 => from.column(field, None)?,
                    copied => {
                        leaves.nth(copied - 1);
                        continue;
                    }
                },
            };
            for (leaf, mut writer) in
                compute_leaves(field, &values).map_err(failure)?.iter().zip(&mut leaves)
            {
                writer.write(leaf).map_err(failure)?;
                writer
                    .close()
                    .and_then(|chunk| chunk.append_to_row_group(&mut group))
                    .map_err(failure)?;
            }
        }
        group.close().map_err(failure)?;
        self.upload.send_from(self.file.inner_mut())
    }

    pub fn finish(mut self) -> Result<Written> {
        self.end_group()?;
        let metadata = self.file.finish().map_err(|cause| self.failure(cause))?;
        let bytes = self.file.bytes_written() as u64;
        self.upload.finish(std::mem::take(self.file.inner_mut()))?;
        Ok(Written { name: self.name, bytes, statistics: Statistics::of(&self.schema, &metadata) })
    }

    fn encode(&mut self, rows: &RecordBatch) -> Result<(), ParquetError> {
        if self.leaves.is_empty() {
            self.leaves =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut writers = self.leaves.iter_mut();
        for (field, values) in self.schema.fields().iter().zip(rows.columns()) {
            for (leaf, writer) in compute_leaves(field, values)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
            }
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        if self.leaves.is_empty() {
            return Ok(());
        }
        self.group_bytes = 0;
        let ended = self.file.next_row_group().and_then(|mut group| {
            for leaf in self.leaves.drain(..) {
                leaf.close()?.append_to_row_group(&mut group)?;
            }
            group.close()
        });
        ended.map_err(|cause| self.failure(cause))?;
        self.upload.send_from(self.file.inner_mut())
    }

    fn failure(&self, cause: ParquetError) -> connector_core::Error {
        self.io.parquet_failure("encode", &self.name, cause)
    }
}

/// Ranges that cut `rows` small enough for row groups and files to end near their sizes.
pub(crate) fn pieces(rows: &RecordBatch) -> impl Iterator<Item = Range<usize>> + use<> {
    let count = rows.num_rows();
    let step = count.div_ceil(size(rows).div_ceil(PIECE_BYTES).max(1)).max(1);
    (0..count).step_by(step).map(move |start| start..count.min(start + step))
}

fn size(rows: &RecordBatch) -> usize {
    let size = |values: &ArrayRef| values.to_data().get_slice_memory_size().unwrap_or_default();
    rows.columns().iter().map(size).sum()
}

/// Whether a dictionary is likely to pay. Building one for distinct values costs more than the rest
/// of their encoding.
fn repeats(values: &ArrayRef) -> bool {
    const SAMPLE: usize = 512;
    if *values.data_type() == DataType::Binary || values.data_type().is_nested() {
        return false;
    }
    let sample = [values.slice(0, values.len().min(SAMPLE))];
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())]);
    converter
        .and_then(|converter| converter.convert_columns(&sample))
        .is_ok_and(|rows| rows.iter().collect::<HashSet<_>>().len() * 10 <= rows.num_rows() * 9)
}
