"""Tables of numbers in CSV."""

from spikeport.portable.tables import Table as Table, read_table as read_table
