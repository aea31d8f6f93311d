"""The names of the published word vectors, and where their files are."""

import os
import re

from ndgrad._base.errors import MissingFile
from ndgrad._formats import files, saving
from ndgrad.base import data_dir

_LANGUAGES = """
aa ab ace ady af ak als am an ang ar arc arz as ast av ay az azb ba bar bat_smg bcl be bg bh bi bjn bm bn bo bpy br bs
bug bxr ca cbk_zam cdo ce ceb ch cho chr chy ckb co cr crh cs csb cu cv cy da de diq dsb dv dz ee el eml en eo es et
eu ext fa ff fi fiu_vro fj fo fr frp frr fur fy ga gag gan gd gl glk gn gom got gu gv ha hak haw he hi hif ho hr hsb
ht hu hy hz ia id ie ig ii ik ilo io is it iu ja jam jbo jv ka kaa kab kbd kg ki kj kk kl km kn ko koi kr krc ks ksh
ku kv kw ky la lad lb lbe lez lg li lij lmo ln lo lrc lt ltg lv mai map_bms mdf mg mh mhr mi min mk ml mn mo mr mrj ms
mt mus mwl my myv mzn na nah nap nds nds_nl ne new ng nl nn no nov nrm nso nv ny oc olo om or os pa pag pam pap pcd
pdc pfl pi pih pl pms pnb pnt ps pt qu rm rmy rn ro roa_rup roa_tara ru rue rw sa sah sc scn sco sd se sg sh si simple
sk sl sm sn so sq sr srn ss st stq su sv sw szl ta tcy te tet tg th ti tk tl tn to tpi tr ts tt tum tw ty tyv udm ug
uk ur uz ve vec vep vi vls vo wa war wo wuu xal xh xmf yi yo za zea zh zh_classical zh_min_nan zh_yue zu
"""
_ALIGNED = """
ar bg ca cs da de el en es et fi fr he hr hu id it mk nl no pl pt ro ru sk sl sv tr uk vi
"""
GLOVE = ["glove.42B.300d.txt", *(f"glove.6B.{length}d.txt" for length in (50, 100, 200, 300)), "glove.840B.300d.txt"]
GLOVE += [f"glove.twitter.27B.{length}d.txt" for length in (25, 50, 100, 200)]
FASTTEXT = ["crawl-300d-2M.vec", *(f"wiki.{code}.vec" for code in _LANGUAGES.split())]
FASTTEXT += [f"wiki.multi.{code}.vec" for code in _ALIGNED.split()]
FASTTEXT += ["wiki-news-300d-1M.vec", "wiki-news-300d-1M-subword.vec"]


def find(kind: str, name: str, root: files.Path | None) -> str:
    """The path of a file, which is first taken from its archive, and that downloaded, where they are missing."""
    import shutil
    import zipfile
    import zlib

    from ndgrad.gluon import utils
    from ndgrad.gluon.data.vision._standard import repository

    folder = os.path.join(
        os.path.expanduser(os.path.join(data_dir(), "embeddings") if root is None else files.name_of(root)), kind
    )
    if os.path.isfile(path := os.path.join(folder, name)):
        return path
    archive = re.sub(r"(?<=[67]B)\.\d+d$", "", os.path.splitext(name)[0]) + ".zip"  # some hold several lengths
    try:
        saved = utils.download(repository(f"embeddings/{kind}/{archive}"), os.path.join(folder, archive), retries=1)
    except Exception as error:
        raise MissingFile(f"put {name} in {folder}; it is not there, and downloading it failed: {error}") from error
    with files.naming(saved):
        try:
            with zipfile.ZipFile(saved) as zipped, zipped.open(name) as source, saving.replacing(path) as target:
                shutil.copyfileobj(source, target)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
            raise ValueError(f"the archive is damaged ({error}); delete it, or replace it with a good copy") from None
    return path
